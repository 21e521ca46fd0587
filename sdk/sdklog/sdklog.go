// Package sdklog sends log/slog to the operator's log, with each record's level. "toolgate build"
// imports it into a plugin that uses log/slog, so that no other has to carry it.
package sdklog

import "log/slog"

// Level is the least that is sent. It starts at Info.
var Level slog.LevelVar
