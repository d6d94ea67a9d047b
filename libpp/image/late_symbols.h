/* Names that a recorder stored after an image's table was made. Earlier symbols do not move. */
#pragma once

#include "libpp/image/image.h"

/* The late symbol that holds @address, or NULL. It lives as long as the image. */
struct pp_symbol *pp_find_late_symbol(struct pp_image *image, uint64_t address);
