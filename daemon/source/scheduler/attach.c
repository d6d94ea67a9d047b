#include "daemon/source/scheduler/attach.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "daemon/source/bpf/kernels.h"

extern const char op_embedded_scheduler_bpf_o[];
extern const unsigned long op_embedded_scheduler_bpf_o_size;

OP_DEFINE_AUTO(bpf_object, bpf_object__close)

/* An exit comes before its entry, so that no flag is set that nothing would clear. */
static const struct {
	const char *program;
	const char *tracepoint; /* NULL if the program names its own. */
	bool is_optional;
} hooks[] = {
	{ "opsight_irq_out", "irq_handler_exit" },
	{ "opsight_irq_in", "irq_handler_entry" },
	/* On x86, these interrupts have no handlers of the usual sort. */
	{ "opsight_irq_out", "call_function_exit", true },
	{ "opsight_irq_in", "call_function_entry", true },
	{ "opsight_irq_out", "call_function_single_exit", true },
	{ "opsight_irq_in", "call_function_single_entry", true },
	{ "opsight_irq_out", "irq_work_exit", true },
	{ "opsight_irq_in", "irq_work_entry", true },
	{ "opsight_timer_out", "hrtimer_expire_exit" },
	{ "opsight_timer_in", "hrtimer_expire_entry" },
	{ "opsight_soft_out", "softirq_exit" },
	{ "opsight_soft_in", "softirq_entry" },
	{ "opsight_raise", "softirq_raise" },
	{ "opsight_fork" },
	{ "opsight_waking" },
	{ "opsight_switch" },
};

G_STATIC_ASSERT(OPD_SCHEDULER_RING + 1 + G_N_ELEMENTS(hooks) <= OP_PARCEL_FDS);

static bool resize(struct bpf_object *object, const char *name, uint32_t entries)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	return map && !bpf_map__set_max_entries(map, entries);
}

/* libbpf may raise the limit on locked memory, which a command would inherit. */
static bool load(struct bpf_object *object)
{
	struct rlimit limit;
	int cpus = libbpf_num_possible_cpus();
	bool is_loaded = cpus > 0 && resize(object, "opsight_buffers", (uint32_t)cpus) &&
			 resize(object, "opsight_waits", OPD_SCHEDULER_RING_BYTES) &&
			 !getrlimit(RLIMIT_MEMLOCK, &limit);

	if (is_loaded) {
		is_loaded = !bpf_object__load(object);
		setrlimit(RLIMIT_MEMLOCK, &limit);
	}
	return is_loaded;
}

static bool give(struct op_parcel *answer, int fd)
{
	if (fd >= 0)
		answer->fds[answer->fd_count++] = fd;
	return fd >= 0;
}

static bool give_map(struct op_parcel *answer, const struct bpf_object *object, const char *name)
{
	return give(answer,
		    fcntl(bpf_object__find_map_fd_by_name(object, name), F_DUPFD_CLOEXEC, 0));
}

static bool attach(const struct bpf_object *object, struct op_parcel *answer)
{
	for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++) {
		int program =
			bpf_program__fd(bpf_object__find_program_by_name(object, hooks[i].program));

		if (!give(answer, bpf_raw_tracepoint_open(hooks[i].tracepoint, program)) &&
		    !(hooks[i].is_optional && errno == ENOENT))
			return false;
	}
	return true;
}

int opd_scheduler_attach_errand(G_GNUC_UNUSED const struct op_parcel *request,
				struct op_parcel *answer)
{
	struct utsname host;

	answer->size = 0;
	libbpf_set_print(NULL);
	if (uname(&host) || !opd_bpf_suits_kernel(host.release, host.version)) {
		errno = ENOTSUP;
		return -1;
	}

	OP_AUTO(bpf_object) object = bpf_object__open_mem(op_embedded_scheduler_bpf_o,
							  op_embedded_scheduler_bpf_o_size, NULL);

	if (object && load(object) && give_map(answer, object, "opsight_watch") &&
	    give_map(answer, object, "opsight_waits") && attach(object, answer))
		return 0;
	op_parcel_close(answer);
	return -1;
}
