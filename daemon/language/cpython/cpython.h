/* The language module for CPython 3.10 to 3.15. */
#pragma once

#include "daemon/language/language.h"

extern const struct opd_language_ops opd_cpython_ops;
