/* Stores the lanes of a command or of processes, and their critical path once they have ended. */
#pragma once

#include "daemon/collect/kinds/wall/listener.h"

extern const struct opd_wall_listener opd_path_follower;
