/* SPDX-License-Identifier: MIT */
/*
 * A change to the program's own mappings travels as an allocation if it needs a stack, and as a
 * release otherwise. In place of a block's serial it has a tag, which holds the change and the
 * address. Sizes are whole pages.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OPR_TAG_ADDRESS_BITS 56

enum opr_mapping_change {
	OPR_MAP = 0x80, /* Anonymous memory that can be accessed. It has a stack. */
	OPR_RESERVE,	/* Anonymous memory that cannot. */
	OPR_UNMAP,	/* The range is gone, or is no longer anonymous. */
	OPR_COMMIT,	/* What is reserved in the range can be accessed now. It has a stack. */
	OPR_DECOMMIT,	/* What is mapped in the range is only reserved now. */
	OPR_MOVE_FROM,	/* The thread is about to move or resize the range, which may fail. */
	OPR_MOVE_TO,	/* It has done so, with this result. It has a stack. */
};

static inline uint64_t opr_mapping_tag(enum opr_mapping_change change, uint64_t address)
{
	return (uint64_t)change << OPR_TAG_ADDRESS_BITS |
	       address % (UINT64_C(1) << OPR_TAG_ADDRESS_BITS);
}

static inline bool opr_is_mapping_tag(uint64_t serial)
{
	return serial >> OPR_TAG_ADDRESS_BITS >= OPR_MAP;
}
