/* The line on standard error that shows how far long work is. */
#pragma once

/* Shows the libraries' progress from now on, if standard error is a terminal that can erase it. */
void cli_show_progress(const char *command);
