/* SPDX-License-Identifier: MIT */
/* Catches the allocations that go around the runtime's malloc(). hooks.c has the model. */
#pragma once

/* Hooks what the program has loaded. It is called once, when there is a collector. */
void opr_hook_program(void);
