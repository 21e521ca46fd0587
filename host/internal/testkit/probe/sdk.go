package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/toolgate/toolgate/sdk"
)

// tour uses one part of the SDK, by its name.
func tour(_ context.Context, in text) (sdk.Result, error) {
	switch in.Text {
	case "media":
		return sdk.Reply(sdk.Text("a chart"), sdk.Image([]byte{0x89, 'P'}, "image/png"), sdk.Audio([]byte{1}, "audio/wav"),
			sdk.Embed(sdk.Resource{URI: "file:///a.txt", Text: "a"}), sdk.Link("file:///b.txt", "b")), nil
	case "caller":
		user, agent := sdk.Caller()
		return sdk.Result{Structured: []any{user, agent, sdk.Capability().Resources}}, nil
	case "log":
		slog.With("step", 1).Warn("it is slow", "level", "deep", "msg", "a b")
		slog.Debug("not sent")
	case "progress":
		for _, done := range []float64{1, 1, 2} {
			sdk.Progress(done, 2, fmt.Sprint("part ", done))
		}
	case "missing":
		return sdk.Result{}, fmt.Errorf("look it up: %w", sdk.Errorf(sdk.NotFound, "there is no such row"))
	case "refused":
		_, request := sdk.Fetch(sdk.Request{URL: "https://a.example/"})
		_, state := sdk.StateGet("key")
		return sdk.Reply(sdk.Text(fmt.Sprint(errors.Is(request, sdk.Denied), errors.Is(state, sdk.Denied), " ", request))), nil
	}
	return sdk.Reply(sdk.Text("done")), nil
}
