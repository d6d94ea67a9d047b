#include "daemon/locator.h"

struct opd_locator {
	struct opd_tasks *tasks;
	struct opd_kernel *kernel;
	struct opd_image *unmapped, *guest;
	struct opd_location leaf;
};

struct opd_locator *opd_locator_new(struct opd_tasks *tasks, struct opd_kernel *kernel)
{
	struct opd_locator *locator = g_new0(struct opd_locator, 1);

	locator->tasks = tasks;
	locator->kernel = kernel;
	locator->unmapped = opd_image_new(OP_IMAGE_MARKER, OP_MARKER_UNMAPPED);
	locator->guest = opd_image_new(OP_IMAGE_MARKER, OP_MARKER_GUEST);
	return locator;
}

void opd_locator_free(struct opd_locator *locator)
{
	opd_image_unref(locator->unmapped);
	opd_image_unref(locator->guest);
	g_free(locator);
}

static struct opd_location locate_leaf(struct opd_locator *locator, const struct opd_record *record,
				       struct opd_thread *thread)
{
	uint64_t address = record->sample.address;

	if (record->sample.mode == OPD_MODE_GUEST)
		return (struct opd_location){ .image = locator->guest };
	if (record->sample.mode == OPD_MODE_KERNEL)
		return opd_kernel_locate(locator->kernel, address, record->time);

	const struct opd_mapping *mapping =
		opd_tasks_find_mapping(locator->tasks, thread, address, record->time);

	return mapping ? opd_mapping_locate(mapping, address)
		       : (struct opd_location){ .image = locator->unmapped };
}

struct opd_stack opd_locate(struct opd_locator *locator, const struct opd_record *record,
			    struct opd_thread *thread)
{
	locator->leaf = locate_leaf(locator, record, thread);
	return (struct opd_stack){ &locator->leaf, 1, locator->leaf.image == locator->unmapped };
}
