/*
 * The kernel grants each right in two ways: to everyone while some sysctls are low enough, and to
 * the holder of a capability. Which of them is of use depends on the standing of who was denied:
 *
 *     an ordinary user       can lower the sysctls, or get the capability from sudo.
 *     root                   has lost the capability, usually to a container or a service manager.
 *     in a user namespace    most capabilities do not count, so only the outside can help.
 *
 * The highest value of some sysctls overrules the capability too. If neither the sysctls nor the
 * capability account for a denial, it came from a security module.
 */

#include "libop/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libop/files.h"
#include "libop/privilege/access.h"

#define PARANOIA "kernel.perf_event_paranoid"
#define YAMA "kernel.yama.ptrace_scope"
#define MOST_SETTINGS 2
/* Above this, the kernels of Debian and Ubuntu ask for CAP_SYS_ADMIN and ignore CAP_PERFMON. */
#define HIGHEST_MAINLINE_PARANOIA 2

struct setting {
	const char *name;
	int64_t open_at;   /* At this value and below, it denies the right to no one. */
	int64_t closed_at; /* From this value on, it denies the right to root too. 0 if it cannot.
			    */
	bool is_final;	   /* The kernel does not let it be lowered from @closed_at. */
};

static const struct right {
	unsigned capability;
	bool counts_in_namespace; /* The capability need not be held in the first user namespace. */
	struct setting settings[MOST_SETTINGS];
	const char *cause; /* Why it is denied, if it has no settings. */
} rights[] = {
	[OP_RIGHT_EVENTS] = { CAP_PERFMON, .settings = { { PARANOIA, 2 } } },
	[OP_RIGHT_KERNEL] = { CAP_PERFMON, .settings = { { PARANOIA, 1 } } },
	[OP_RIGHT_CPUS] = { CAP_PERFMON, .settings = { { PARANOIA, 0 } } },
	[OP_RIGHT_ALL_EVENTS] = { CAP_PERFMON, .settings = { { PARANOIA, -1 } } },
	[OP_RIGHT_KERNEL_NAMES] = { CAP_SYSLOG,
				    .settings = { { "kernel.kptr_restrict", 0, .closed_at = 2 },
						  { PARANOIA, 1 } } },
	[OP_RIGHT_CHILD_MEMORY] = { CAP_SYS_PTRACE, .counts_in_namespace = true,
				    .settings = { { YAMA, 1, .closed_at = 3, .is_final = true } } },
	[OP_RIGHT_MEMORY] = { CAP_SYS_PTRACE, .counts_in_namespace = true,
			      .settings = { { YAMA, 0, .closed_at = 3, .is_final = true } } },
	[OP_RIGHT_OTHER_USERS] = { CAP_SYS_PTRACE, .counts_in_namespace = true,
				   .cause = "it belongs to another user or is privileged" },
	[OP_RIGHT_CLOSED_FILES] = { CAP_DAC_READ_SEARCH, .counts_in_namespace = true,
				    .cause = "it is closed to other users" },
	[OP_RIGHT_LOCKED_MEMORY] = { CAP_IPC_LOCK, .cause = "too little memory may be locked" },
};

static const char *const capability_names[] = {
	[CAP_DAC_READ_SEARCH] = "DAC_READ_SEARCH",
	[CAP_IPC_LOCK] = "IPC_LOCK",
	[CAP_PERFMON] = "PERFMON",
	[CAP_SYS_ADMIN] = "SYS_ADMIN",
	[CAP_SYS_PTRACE] = "SYS_PTRACE",
	[CAP_SYSLOG] = "SYSLOG",
};

static bool is_in_user_namespace(void)
{
	g_autofree char *map = op_read_text("/proc/self/uid_map");

	return map && !g_regex_match_simple("^0 +0 +4294967295$", map, G_REGEX_RAW, 0);
}

uint64_t op_own_standing(void)
{
	static gsize known; /* The standing plus one. */

	if (g_once_init_enter(&known))
		g_once_init_leave(&known,
				  1 + (geteuid() ? 0U : OP_STANDING_ROOT) +
					  (is_in_user_namespace() ? OP_STANDING_NAMESPACE : 0U));
	return known - 1;
}

/* A sysctl that this kernel lacks denies nothing. */
static int64_t read_setting(const char *name)
{
	g_autofree char *path = g_strdelimit(g_strconcat("/proc/sys/", name, NULL), ".", '/');

	return op_read_number(path, INT64_MIN);
}

static unsigned capability_here(const struct right *right)
{
	if (right->capability == CAP_PERFMON &&
	    (read_setting(PARANOIA) > HIGHEST_MAINLINE_PARANOIA ||
	     read_setting("kernel.cap_last_cap") < CAP_PERFMON))
		return CAP_SYS_ADMIN;
	return right->capability;
}

const char *op_capability_for(enum op_right right)
{
	return capability_names[capability_here(&rights[right])];
}

static bool has_capability(const struct right *right)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, op_broker() };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	unsigned capability = capability_here(right);

	if (op_own_standing() & OP_STANDING_NAMESPACE && !right->counts_in_namespace)
		return false;
	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability) ||
	       (capability == CAP_PERFMON && sets->effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

/* The sysctls that stand in the way of a right. */
struct obstacles {
	GString *values;      /* As in "kernel.kptr_restrict is 2". */
	GString *assignments; /* What lifts them, as arguments of sysctl(8). */
	bool stop_root, are_final;
};

static void clear_obstacles(struct obstacles *obstacles)
{
	g_string_free(obstacles->values, TRUE);
	g_string_free(obstacles->assignments, TRUE);
}

static struct obstacles find_obstacles(const struct right *right)
{
	struct obstacles found = { .values = g_string_new(""), .assignments = g_string_new("") };
	bool is_capable = has_capability(right);

	for (size_t i = 0; i < MOST_SETTINGS && right->settings[i].name; i++) {
		const struct setting *setting = &right->settings[i];
		int64_t value = read_setting(setting->name);
		bool stops_root = setting->closed_at && value >= setting->closed_at;

		if (!stops_root && (is_capable || value <= setting->open_at))
			continue;
		found.stop_root |= stops_root;
		found.are_final |= stops_root && setting->is_final;
		g_string_append_printf(found.values, "%s%s is %" PRId64,
				       found.values->len ? " and " : "", setting->name, value);
		g_string_append_printf(found.assignments, "%s%s=%" PRId64,
				       found.assignments->len ? " " : "", setting->name,
				       is_capable ? setting->closed_at - 1 : setting->open_at);
	}
	return found;
}

bool op_lacks_right(enum op_right right)
{
	OP_SCOPED(clear_obstacles) struct obstacles obstacles = find_obstacles(&rights[right]);

	return rights[right].settings->name ? obstacles.values->len
					    : !has_capability(&rights[right]);
}

char *op_sysctl_command(const char *assignments, uint64_t standing)
{
	return g_strdup_printf("\"%ssysctl %s\"%s", standing == OP_STANDING_ROOT ? "" : "sudo ",
			       assignments, standing & OP_STANDING_NAMESPACE ? " on the host" : "");
}

/* @assignments is empty if no sysctl grants @right. */
static char *describe_remedy(const struct right *right, unsigned capability,
			     const char *assignments, uint64_t standing)
{
	const char *name = capability_names[capability];
	g_autofree char *command = op_sysctl_command(assignments, standing);
	bool is_confined = standing & OP_STANDING_NAMESPACE &&
			   (standing & OP_STANDING_ROOT || !right->counts_in_namespace);
	const char *other_way = is_confined ? "record from outside this user namespace, where "
					      "root's rights count"
					    : OP_USE_SUDO;

	if (standing == OP_STANDING_ROOT)
		return g_strdup_printf("give root CAP_%s, with \"docker run --cap-add=%s\" or with "
				       "\"CapabilityBoundingSet=CAP_%s\" in a systemd unit",
				       name, name, name);
	if (!*assignments)
		return g_strdup(other_way);
	return g_strdup_printf("allow it for everyone with %s, or %s", command, other_way);
}

char *op_remedy(enum op_right right, uint64_t standing)
{
	const struct setting *setting = rights[right].settings;
	g_autofree char *assignment =
		setting->name ? g_strdup_printf("%s=%" PRId64, setting->name, setting->open_at)
			      : g_strdup("");

	return describe_remedy(&rights[right], rights[right].capability, assignment,
			       standing & (OP_STANDING_ROOT | OP_STANDING_NAMESPACE));
}

char *op_explain_denial(enum op_right right)
{
	OP_SCOPED(clear_obstacles) struct obstacles obstacles = find_obstacles(&rights[right]);
	const char *values = obstacles.values->str;
	uint64_t standing = op_own_standing();
	g_autofree char *command = op_sysctl_command(obstacles.assignments->str, standing);
	g_autofree char *remedy = describe_remedy(&rights[right], capability_here(&rights[right]),
						  obstacles.assignments->str, standing);

	if (obstacles.are_final)
		return g_strdup_printf("%s, which denies that even to root until the next boot; "
				       "lower it in /etc/sysctl.d, and reboot",
				       values);
	if (obstacles.stop_root)
		return g_strdup_printf("%s, which denies that even to root; allow it with %s",
				       values, command);
	if (!op_lacks_right(right) &&
	    (rights[right].settings->name || !(standing & OP_STANDING_NAMESPACE)))
		return g_strdup("a security module such as SELinux or AppArmor forbids it; "
				"\"journalctl -g denied\" shows the rule to change");
	return g_strdup_printf("%s; %s", *values ? values : rights[right].cause, remedy);
}

char *op_explain_unreadable_memory(uint32_t pid, enum op_right right)
{
	g_autofree char *memory = g_strdup_printf("/proc/%u/mem", pid);
	g_autofree char *maps = g_strdup_printf("/proc/%u/maps", pid);
	OP_AUTO_FD fd = op_open(AT_FDCWD, memory, 0);

	if (fd >= 0 || (errno != EACCES && errno != EPERM))
		return NULL;
	/* The list of mappings is under the same rules, except for Yama's. */
	fd = op_open(AT_FDCWD, maps, 0);
	return op_explain_denial(fd >= 0 ? right : OP_RIGHT_OTHER_USERS);
}

const char *op_advice_on_lost_records(const struct op_header *header)
{
	return header->standing & OP_STANDING_LOCKS_FREELY
		       ? "the recorder fell behind, so leave it a free CPU or record less"
		       : "raise \"ulimit -l\" for larger buffers";
}
