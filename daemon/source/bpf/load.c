#include "daemon/source/bpf/load.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "daemon/source/bpf/kernels.h"
#include "libop/files.h"

extern const char op_embedded_cpython_bpf_o[];
extern const unsigned long op_embedded_cpython_bpf_o_size;

OP_DEFINE_AUTO(bpf_object, bpf_object__close)

/*
 * If an event has a program, the kernel drops each of its samples that falls in a program on a
 * kprobe or a tracepoint. The cost of those would then be missing from the profile.
 */
static bool would_hide_tracers(void)
{
	for (uint32_t id = 0; !bpf_prog_get_next_id(id, &id);) {
		OP_AUTO_FD fd = bpf_prog_get_fd_by_id(id);
		struct bpf_prog_info info = { 0 };

		if (fd >= 0 && !bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) &&
		    (info.type == BPF_PROG_TYPE_KPROBE || info.type == BPF_PROG_TYPE_TRACEPOINT))
			return true;
	}
	return false;
}

/* libbpf may raise the limit on locked memory, which a command would inherit. */
static bool load(struct bpf_object *object)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit))
		return false;

	int result = bpf_object__load(object);

	setrlimit(RLIMIT_MEMLOCK, &limit);
	errno = -result;
	return !result;
}

static int fail(int number)
{
	errno = number;
	return -1;
}

int opd_bpf_load_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	struct utsname host;
	uint32_t ring_bytes = 0;

	answer->size = 0;
	if (request->size == sizeof(ring_bytes))
		memcpy(&ring_bytes, request->bytes, sizeof(ring_bytes));
	if (ring_bytes < OPD_BPF_SMALLEST_RING || ring_bytes > OPD_BPF_LARGEST_RING)
		return fail(EINVAL);
	libbpf_set_print(NULL);
	if (uname(&host) || !opd_bpf_suits_kernel(host.release, host.version) ||
	    would_hide_tracers())
		return fail(ENOTSUP);

	OP_AUTO(bpf_object) object = bpf_object__open_mem(op_embedded_cpython_bpf_o,
							  op_embedded_cpython_bpf_o_size, NULL);
	struct bpf_map *ring = object ? bpf_object__find_map_by_name(object, "opsight_ring") : NULL;

	if (!ring || bpf_map__set_max_entries(ring, ring_bytes) || !load(object))
		return -1;

	const int fds[OPD_BPF_DESCRIPTORS] = {
		[OPD_BPF_PROGRAM] = bpf_program__fd(bpf_object__next_program(object, NULL)),
		[OPD_BPF_TABLE] = bpf_object__find_map_fd_by_name(object, "opsight_table"),
		[OPD_BPF_RING] = bpf_map__fd(ring),
	};

	for (size_t i = 0; i < OPD_BPF_DESCRIPTORS; i++) {
		answer->fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 0);
		if (answer->fds[i] < 0) {
			op_parcel_close(answer);
			return -1;
		}
		answer->fd_count = i + 1;
	}
	return 0;
}

int opd_bpf_link_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	if (request->fd_count != 2)
		return fail(EINVAL);
	answer->fds[0] = bpf_link_create(request->fds[0], request->fds[1], BPF_PERF_EVENT, NULL);
	answer->fd_count = answer->fds[0] >= 0;
	return answer->fd_count ? 0 : -1;
}

int opd_bpf_tracers_errand(G_GNUC_UNUSED const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	return would_hide_tracers();
}
