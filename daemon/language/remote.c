#include "daemon/language/remote.h"

#include <string.h>

size_t opd_remote_read_some(struct opd_remote *remote, uint64_t address, void *buffer, size_t size)
{
	size_t got = 0;

	if (!size)
		return 0;
	if (remote->reads_left && size <= remote->bytes_left) {
		remote->reads_left--;
		remote->bytes_left -= size;
		/* No process has memory at 0 or in the upper half of the address space. */
		if (address && address <= INT64_MAX - size)
			got = remote->fetch(remote->data, address, buffer, size);
	}
	memset((char *)buffer + got, 0, size - got);
	return got;
}

void opd_remote_gather(struct opd_remote *remote, struct opd_remote_part *parts, size_t count)
{
	size_t bytes = 0, whole = 0;

	for (size_t i = 0; i < count; i++)
		bytes += parts[i].size;
	if (remote->gather && count && count <= remote->reads_left && bytes <= remote->bytes_left)
		whole = remote->gather(remote->data, parts, count);
	for (size_t i = 0; i < whole; i++) {
		remote->reads_left--;
		remote->bytes_left -= parts[i].size;
		parts[i].got = parts[i].size;
	}
	for (size_t i = whole; i < count; i++)
		parts[i].got = opd_remote_read_some(remote, parts[i].address, parts[i].buffer,
						    parts[i].size);
}

uint64_t opd_remote_number(struct opd_remote *remote, uint64_t address, size_t size)
{
	uint64_t value = 0;

	return opd_remote_read(remote, address, &value, MIN(size, sizeof(value)))
		       ? GUINT64_FROM_LE(value)
		       : 0;
}

bool opd_remote_string(struct opd_remote *remote, uint64_t address, char *buffer, size_t size)
{
	size_t got = opd_remote_read_some(remote, address, buffer, size);

	if (memchr(buffer, '\0', got))
		return true;
	if (size)
		*buffer = '\0';
	return false;
}
