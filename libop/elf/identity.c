#include "libop/elf/identity.h"

#include <xxhash.h>

#define READ_SIZE (128 << 10)
#define BYTES_BETWEEN_QUESTIONS (4 << 20)

struct hasher {
	int fd;
	const struct op_permit *permit;
	XXH3_state_t *state;
	uint8_t *buffer;
	uint64_t unasked_bytes; /* Read since @permit was last asked. */
};

uint64_t op_file_stamp(const struct stat *status)
{
	uint64_t parts[] = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
			     op_nanoseconds(status->st_mtim), op_nanoseconds(status->st_ctim) };

	return XXH3_64bits(parts, sizeof(parts)) | 1;
}

bool op_is_unwritten(const struct stat *then, const struct stat *now)
{
	return then->st_size == now->st_size &&
	       op_nanoseconds(then->st_mtim) == op_nanoseconds(now->st_mtim);
}

static struct hasher start_hash(int fd, const struct op_permit *permit)
{
	struct hasher hasher = {
		.fd = fd,
		.permit = permit,
		.state = XXH3_createState(),
		.buffer = g_malloc(READ_SIZE),
	};

	XXH3_128bits_reset(hasher.state);
	return hasher;
}

static void clear_hasher(struct hasher *hasher)
{
	XXH3_freeState(hasher->state);
	g_free(hasher->buffer);
}

/* Adds the @size bytes at @offset, or as many as the file has. */
static bool add_range(struct hasher *hasher, uint64_t offset, uint64_t size)
{
	while (size) {
		ssize_t got =
			pread(hasher->fd, hasher->buffer, MIN(size, READ_SIZE), (off_t)offset);

		if (got <= 0)
			return got == 0;
		XXH3_128bits_update(hasher->state, hasher->buffer, (size_t)got);
		offset += (uint64_t)got;
		size -= (uint64_t)got;
		hasher->unasked_bytes += (uint64_t)got;
		if (hasher->unasked_bytes < BYTES_BETWEEN_QUESTIONS)
			continue;
		hasher->unasked_bytes = 0;
		if (!op_is_permitted(hasher->permit))
			return false;
	}
	return true;
}

static void put_digest(const struct hasher *hasher, char *digits)
{
	XXH128_canonical_t digest;

	XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(hasher->state));

	g_autofree char *text = op_hex(digest.digest, sizeof(digest.digest));

	g_strlcpy(digits, text, OP_HASH_DIGITS + 1);
}

bool op_hash_file(int fd, struct op_hashes *hashes, const struct op_permit *permit)
{
	OP_SCOPED(clear_hasher) struct hasher hasher = start_hash(fd, permit);

	if (!add_range(&hasher, 0, UINT64_MAX))
		return false;
	put_digest(&hasher, hashes->file);
	return true;
}

/* Sections are hashed and not segments, as strip rewrites the headers and the gaps in those. */
bool op_hash_code(const struct op_elf *file, struct op_hashes *hashes,
		  const struct op_permit *permit)
{
	OP_SCOPED(clear_hasher) struct hasher hasher = start_hash(file->fd, permit);
	/* A damaged file may list the same bytes any number of times. */
	uint64_t file_size = (uint64_t)lseek(file->fd, 0, SEEK_END), left = file_size;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS ||
		    !(header.sh_flags & SHF_EXECINSTR) || header.sh_offset >= file_size)
			continue;
		if (!add_range(&hasher, header.sh_offset, MIN(header.sh_size, left)))
			return false;
		left -= MIN(header.sh_size, left);
	}
	*hashes->code = '\0';
	if (left < file_size)
		put_digest(&hasher, hashes->code);
	return true;
}

bool op_is_same_code(const struct op_image *a, const struct op_image *b)
{
	if (g_strcmp0(a->build_id, b->build_id) != 0)
		return false;
	if (a->code_hash && b->code_hash)
		return g_str_equal(a->code_hash, b->code_hash);
	if (a->hash && b->hash)
		return g_str_equal(a->hash, b->hash);
	if (a->content_hash)
		return !g_strcmp0(a->content_hash, b->content_hash);
	return a->build_id || (a->stamp && a->stamp == b->stamp);
}
