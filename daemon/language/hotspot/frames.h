/* Steps out of the frames of HotSpot's generated code, and says which Java frames they hold. */
#pragma once

#include "daemon/language/hotspot/sites.h"
#include "daemon/unwind/steps.h"

/*
 * Moves @walker, which is in the code cache, to its caller if it can. Appends the frame's struct
 * opd_jvm_frame values to @frames, the innermost first, and takes references for them. A stub whose
 * caller was found has none.
 */
enum opd_walk_ending opd_jvm_step(struct opd_jvm *jvm, struct opd_walker *walker, GArray *frames);

/*
 * Reads all that steps through @stack may need, as far as that can be told without a walk.
 * @registers are those of the sample.
 */
void opd_jvm_read_ahead(struct opd_jvm *jvm, const struct opd_registers *registers,
			const struct opd_memory *stack);
