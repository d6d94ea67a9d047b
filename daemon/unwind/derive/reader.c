/*
 * Neighbouring addresses are followed over the same instructions, and decoding one takes far longer
 * than following it. So the instructions are kept in a cache of fixed size, in which each has the
 * one place that its address gives it.
 */

#include "daemon/unwind/derive/reader.h"

#include <elf.h>

#define PLACES (1 << 14)
#define WINDOW 4096
#define WORK_TO_DECODE 16
#define WORK_TO_READ 128

struct place {
	uint64_t code_id, address;
	struct opd_instruction instruction;
};

struct opd_reader {
	uint64_t work;
	/* The bytes that were read last. An instruction that begins in the window ends in them. */
	uint64_t code_id, start;
	size_t size;
	uint8_t bytes[WINDOW + OPD_LONGEST_INSTRUCTION];
	struct place places[PLACES];
};

uint64_t opd_new_code_id(void)
{
	static _Atomic uint64_t last;

	return ++last;
}

struct opd_reader *opd_reader_new(void)
{
	return g_new0(struct opd_reader, 1);
}

void opd_reader_free(struct opd_reader *reader)
{
	g_free(reader);
}

static void decode(struct opd_reader *reader, const struct opd_code *code, struct place *place)
{
	uint64_t skipped = place->address - reader->start;

	if (reader->code_id != code->id || skipped >= MIN(reader->size, WINDOW)) {
		reader->code_id = code->id;
		reader->start = place->address;
		reader->size =
			code->read(code->data, reader->start, reader->bytes, sizeof(reader->bytes));
		reader->work += WORK_TO_READ;
		skipped = 0;
	}
	reader->work += WORK_TO_DECODE;
	if (code->arch->machine == EM_AARCH64)
		opd_decode_a64(reader->bytes + skipped, reader->size - skipped,
			       &place->instruction);
	else
		opd_decode_x86(reader->bytes + skipped, reader->size - skipped,
			       code->arch->word_size, &place->instruction);
}

const struct opd_instruction *opd_read_instruction(struct opd_reader *reader,
						   const struct opd_code *code, uint64_t address)
{
	uint64_t index = code->arch->machine == EM_AARCH64 ? address / 4 : address;
	struct place *place = &reader->places[(index + index / PLACES + code->id * 4099) % PLACES];

	reader->work++;
	if (place->code_id != code->id || place->address != address) {
		*place = (struct place){ .code_id = code->id, .address = address };
		decode(reader, code, place);
	}
	return &place->instruction;
}

uint64_t opd_reader_work(const struct opd_reader *reader)
{
	return reader->work;
}
