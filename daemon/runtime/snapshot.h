/* SPDX-License-Identifier: MIT */
/* Sends a sampled allocation with what the collector needs to know its stack. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sends the OPR_ALLOCATION record of the calling thread. False if it was lost. */
bool opr_send_allocation(uint64_t serial, uint64_t size);
