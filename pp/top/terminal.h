/* The terminal: keys in, and harmless text out. It is restored however the program ends. */
#pragma once

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

#include "libop/base.h"
#include "libop/error.h"

/* A key is a Unicode character, or TOP_KEY() of a curses KEY_*. */
#define TOP_KEY(code) (-(code))
#define TOP_CONTROL(letter) ((letter) - 'A' + 1)
#define TOP_ESCAPE 27
#define TOP_ENTER '\n'
#define TOP_BACKSPACE TOP_KEY(KEY_BACKSPACE)

enum top_style {
	TOP_PLAIN,
	TOP_TITLE,
	TOP_HEADING,
	TOP_DIM,
	TOP_SELECTED,
	TOP_WARNING,
	TOP_BAR,
	TOP_STYLES
};

/* Fails, pointing to opreport, without a terminal that can show a screen. */
bool top_terminal_open(GError **error);
void top_terminal_close(void);
void top_terminal_resize(void);

/* The next key, or 0 if none waits. */
int top_read_key(void);

/* Writes the untrusted @text, cut to @width columns. Returns the columns that it took. */
int top_put(int y, int x, int width, enum top_style style, const char *text);

/* The columns that top_put() needs for @text. */
int top_width(const char *text);

/* What is left of @text without its first @count characters. */
const char *top_skip(const char *text, int count);

void top_fill(int y, int x, int width, enum top_style style);
void top_bar(int y, int x, int width, double fraction);

/* Adds to @lines the pieces of @text, broken at spaces to fit @width. */
void top_wrap(GPtrArray *lines, const char *text, int width);

/* Writes @text over at most @rows whole lines from @y. */
void top_put_wrapped(int y, int rows, enum top_style style, const char *text);
