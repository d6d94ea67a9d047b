/* The language module for HotSpot, the virtual machine of OpenJDK. */
#pragma once

#include "daemon/language/language.h"

extern const struct opd_language_ops opd_hotspot_ops;
