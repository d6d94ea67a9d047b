/* Programs that no runtime can be loaded into, to judge by their files. */
#pragma once

#include "daemon/collect/recording.h"

/* Counts the program that the OPD_MAPPING @record has brought, if it is such a one. */
void opd_count_unreached(const struct opd_recording *recording, const struct opd_record *record);
