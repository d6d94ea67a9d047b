#include "pp/top/cursor.h"

#include "pp/top/terminal.h"

bool top_cursor_move(struct top_cursor *cursor, int key, int count)
{
	int page = MAX(cursor->height - 1, 1);

	switch (key) {
	case 'k':
	case TOP_KEY(KEY_UP):
		cursor->row--;
		break;
	case 'j':
	case TOP_KEY(KEY_DOWN):
		cursor->row++;
		break;
	case TOP_KEY(KEY_PPAGE):
		cursor->row -= page;
		cursor->first -= page;
		break;
	case TOP_KEY(KEY_NPAGE):
		cursor->row += page;
		cursor->first += page;
		break;
	case 'g':
	case TOP_KEY(KEY_HOME):
		cursor->row = 0;
		break;
	case 'G':
	case TOP_KEY(KEY_END):
		cursor->row = count - 1;
		break;
	default:
		return false;
	}
	top_cursor_fit(cursor, count, cursor->height);
	return true;
}

void top_cursor_fit(struct top_cursor *cursor, int count, int height)
{
	cursor->height = height = MAX(height, 1);
	cursor->row = CLAMP(cursor->row, 0, MAX(count - 1, 0));
	cursor->first = CLAMP(cursor->first, cursor->row - height + 1, cursor->row);
	cursor->first = CLAMP(cursor->first, 0, MAX(count - height, 0));
}
