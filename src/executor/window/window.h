/*
 * window.h
 *		The plan of Fuse Window.
 *
 * Its left tree is the WindowAgg that it stands for, which is never started.  That describes the window,
 * and its left tree is the input.  Its target list is the scan tuple: the input's columns, and then each
 * call.  Only so can EXPLAIN show a call, for which it wants to find a WindowAgg.  custom_exprs has the run
 * condition.
 */
#ifndef FUSE_EXECUTOR_WINDOW_WINDOW_H
#define FUSE_EXECUTOR_WINDOW_WINDOW_H

#include "executor/operator.h"

#define FUSE_WINDOW_NAME "Fuse Window"

extern const FuseOperatorMethods fuse_window_methods;

/*
 * Whether it can compute a call over a window.  If the stock node "may_stop" before the last row, the
 * call must raise no error for the rows that we compute ahead.
 */
extern bool fuse_window_accepts(const WindowAgg *window, WindowFunc *call, bool may_stop);

#endif /* FUSE_EXECUTOR_WINDOW_WINDOW_H */
