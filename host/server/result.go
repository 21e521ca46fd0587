package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/host/api"
)

func toolResult(r api.Result) *mcp.CallToolResult {
	output, blocks := bytes.TrimSpace(r.Output), r.Content
	r.Output, r.Content = nil, nil
	// A dry run has no output, which only an error may lack under an output schema.
	result := &mcp.CallToolResult{Meta: mcp.Meta{metaPrefix + "result": r}, IsError: len(output) == 0}
	text := string(output)
	switch {
	case result.IsError:
		text = advice(r)
	case output[0] == '{':
		result.StructuredContent = json.RawMessage(output)
	case output[0] == '"':
		_ = json.Unmarshal(output, &text)
	}
	// A client that does not read structured content would miss it otherwise.
	if len(blocks) == 0 || output[0] != '"' && !slices.ContainsFunc(blocks, func(b api.Content) bool { return b.Type == "text" }) {
		result.Content = []mcp.Content{&mcp.TextContent{Text: text}}
	}
	for _, block := range blocks {
		result.Content = append(result.Content, contentOf(block))
	}
	return result
}

func contentOf(b api.Content) mcp.Content {
	switch b.Type {
	case "image":
		return &mcp.ImageContent{Data: b.Data, MIMEType: b.MIMEType}
	case "audio":
		return &mcp.AudioContent{Data: b.Data, MIMEType: b.MIMEType}
	case "resource":
		return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: b.Resource.URI, MIMEType: b.Resource.MIMEType, Text: b.Resource.Text, Blob: b.Resource.Blob}}
	case "resource_link":
		return &mcp.ResourceLink{URI: b.URI, Name: cmp.Or(b.Name, b.URI), Description: b.Description, MIMEType: b.MIMEType}
	}
	return &mcp.TextContent{Text: b.Text}
}

const (
	fixAndRetry = "Correct the call and try again."
	doNotRetry  = "Do not retry it or work around it. Tell the user."
	retryLater  = "Nothing was done. It may be tried again later."
)

var nextStep = map[api.Code]string{
	"":                      "This was a dry run, and nothing was done.",
	api.ToolUnknown:         "Use one of the listed tools.",
	api.InputInvalid:        fixAndRetry,
	api.PolicyDenied:        doNotRetry,
	api.ApprovalRejected:    doNotRetry,
	api.EgressDenied:        doNotRetry,
	api.Revoked:             doNotRetry,
	api.UpstreamUnavailable: "It may be tried again later.",
	api.ToolResultLost:      "Do not send it again. Tell the user that it was done.",
	api.PolicyDeferred:      retryLater,
	api.RateLimited:         retryLater,
	api.HostUnavailable:     retryLater,
	api.SecretUnavailable:   "Only the operator can fix this. Tell the user.",
	api.IdempotencyConflict: "Do not send it again. Tell the user.",
	api.ToolOutcomeUnknown:  "Do not retry it in any form. Ask the user to check whether it happened.",
	api.ToolTimeout:         "Try a smaller request, or tell the user.",
	api.ToolLimit:           "Try a smaller request, or tell the user.",
	api.ToolFailed:          "If the arguments caused this, correct them. Otherwise tell the user.",
}

var nextStepByKind = map[api.Kind]string{
	api.Invalid:     fixAndRetry,
	api.NotFound:    "Check the name, or tell the user.",
	api.Conflict:    "Read the current state before you try again.",
	api.Denied:      doNotRetry,
	api.Unavailable: "It may be tried again later.",
}

// advice tells the model what happened, and what to do next.
func advice(r api.Result) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", cmp.Or(string(r.Code), "dry run"), cmp.Or(r.Message, "the call would run"))
	for _, reason := range r.Reasons {
		fmt.Fprintf(&text, "Reason: %s\n", cmp.Or(reason.Text, reason.ID))
	}
	if r.RetryAfter > 0 {
		fmt.Fprintf(&text, "Wait %d seconds.\n", r.RetryAfter)
	}
	if r.Approval != nil {
		fmt.Fprintf(&text, "Nothing was done yet. Only a person can answer, so do not try to. Tell the user to see %s, or to run this with their own token in TOOLGATE_TOKEN: %s\n"+
			"When they say that it is accepted, repeat this call with the same arguments.", r.Approval.URL, r.Approval.Command)
	}
	return strings.TrimSpace(text.String() + cmp.Or(nextStepByKind[r.Kind], nextStep[r.Code]))
}
