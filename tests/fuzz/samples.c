/* Sample files. The input is framed here, so that checksums do not stop what was changed. */
#include "libop/files.h"
#include "libop/store/block.h"
#include "libop/store/session.h"
#include "tests/fuzz/fuzz.h"

#define UNFRAMED 0
#define NEXT_FILE 255

static void write_sample_file(struct op_store *store, struct op_cursor *in)
{
	g_autoptr(GByteArray) file = g_byte_array_new(), payload = g_byte_array_new();
	OP_AUTO_FD fd = op_store_create_file(store, OP_CURRENT_SESSION, "event", NULL);

	op_put_preamble(file);
	for (uint8_t type; in->left && (type = op_take_u8(in)) != NEXT_FILE;) {
		struct op_cursor piece = take_piece(in);

		g_byte_array_append(type == UNFRAMED ? file : payload, piece.at, (guint)piece.left);
		if (type != UNFRAMED)
			op_put_block(file, type, payload);
	}
	g_assert_true(op_write_all(fd, file->data, file->len));
}

/* A view, then the type and the payload of each block, for up to three files. */
FUZZ(samples)
{
	OP_AUTO(op_store) store = empty_store(SESSIONS);
	unsigned view = op_take_u8(&in);

	for (int files = 0; files < 3 && in.left; files++)
		write_sample_file(store, &in);
	report(view);
}
