/* Two threads add to a GLib array, under a GLib mutex unless there is an argument. */

#include <glib.h>

static GMutex lock;
static GPtrArray *items;
static int added;

static void add(void *item, void *is_careless)
{
	if (!is_careless)
		g_mutex_lock(&lock);
	g_ptr_array_add(items, item);
	if (!is_careless)
		g_mutex_unlock(&lock);
	/* Relaxed, so that waiting for it orders nothing. */
	__atomic_add_fetch(&added, 1, __ATOMIC_RELAXED);
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
	GThreadPool *pool = g_thread_pool_new(add, argv[1], 1, TRUE, NULL);

	items = g_ptr_array_sized_new(2);
	g_thread_pool_push(pool, argv, NULL);
	while (!__atomic_load_n(&added, __ATOMIC_RELAXED))
		g_usleep(1000);
	add(argv, argv[1]);
	g_thread_pool_free(pool, FALSE, TRUE);
	return items->len != 2;
}
