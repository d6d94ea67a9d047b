/* The names and lines of Java methods. */
#pragma once

#include "daemon/language/hotspot/jvm.h"

struct opd_jvm_method {
	struct opd_jvm_tenant tenant; /* It starts at HotSpot's Method. */
	uint64_t identity;
	size_t references, bytes, *all_bytes;

	char *name; /* As in com.shop.Cart.total. */
	char *file; /* As in com/shop/Cart.java, or NULL. */
	uint64_t bytecodes;
	uint32_t bytecode_size; /* It is 0 for a native method. */
	uint32_t first_line;	/* That of its first bytecode, or 0. */
	size_t line_count;
	struct opd_jvm_line {
		uint16_t index, line;
	} lines[];
};

/* A Java frame. Whoever stores one holds a reference to its method. */
struct opd_jvm_frame {
	struct opd_jvm_method *method; /* NULL if it is in doubt. */
	uint32_t line;		       /* 0 if it is not known. */
	bool is_loop; /* It stands for a loop of the method, or of one that was inlined into it. */
};

extern const struct opd_jvm_history_ops opd_jvm_method_ops;

/* Both take NULL too. */
struct opd_jvm_method *opd_jvm_method_ref(struct opd_jvm_method *method);
void opd_jvm_method_unref(struct opd_jvm_method *method);

/* Returns the method that was at @address at the sample, or NULL if that is in doubt. */
struct opd_jvm_method *opd_jvm_find_method(struct opd_jvm *jvm, uint64_t address);

/*
 * Returns a method that compiled code refers to, or NULL. The code was there at @time. The result
 * is right only if the code is found to be intact afterwards.
 */
struct opd_jvm_method *opd_jvm_find_live_method(struct opd_jvm *jvm, uint64_t address,
						uint64_t time);

void opd_jvm_forget_classes(struct opd_jvm *jvm);

/* Returns the line of the bytecode at @index, or 0. */
uint32_t opd_jvm_line_of(const struct opd_jvm_method *method, uint32_t index);
