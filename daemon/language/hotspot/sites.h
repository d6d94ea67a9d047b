/* All that is to be known about one address in the code cache. It is read once, and kept. */
#pragma once

#include "daemon/language/hotspot/paths.h"

struct opd_jvm_site {
	const struct opd_jvm_blob *blob;
	struct opd_jvm_codelet codelet; /* In the interpreter. */
	bool is_return;			/* A call returns here. */
	bool is_deopt_handler;
	bool is_unread; /* The code had gone, so its path and inlined frames are not known. */
	struct opd_jvm_path path;
	size_t frame_count; /* Only compiled methods and wrappers have frames. */
	struct opd_jvm_frame frames[];
};

/*
 * Returns the site that @address was at the time of the sample, or NULL if that is in doubt. It
 * lasts until the JVM's history is next forgotten. With @is_return, the thread was not stopped at
 * @address, but is to return to it.
 */
const struct opd_jvm_site *opd_jvm_find_site(struct opd_jvm *jvm, uint64_t address, bool is_return);
