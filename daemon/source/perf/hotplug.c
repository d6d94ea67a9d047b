#include "daemon/source/perf/hotplug.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "libop/files.h"

#define KERNEL_GROUP 1
#define CPU_ONLINE "online@/devices/system/cpu/"

int opd_hotplug_errand(G_GNUC_UNUSED const struct op_parcel *request, struct op_parcel *answer)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP };
	OP_AUTO_FD fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
			       NETLINK_KOBJECT_UEVENT);

	answer->size = 0;
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)))
		return -1;
	answer->fds[answer->fd_count++] = g_steal_fd(&fd);
	return 0;
}

int opd_hotplug_open(void)
{
	struct op_parcel answer = { 0 };

	return op_run_errand(opd_hotplug_errand, &(struct op_parcel){ 0 }, &answer) ? -1
										    : answer.fds[0];
}

bool opd_hotplug_take(int fd)
{
	char start[sizeof(CPU_ONLINE)] = "";
	bool found = false;

	/* A read takes a whole message, and drops what does not fit. */
	while (recv(fd, start, sizeof(start) - 1, 0) > 0)
		found |= g_str_equal(start, CPU_ONLINE);
	return found || errno == ENOBUFS;
}
