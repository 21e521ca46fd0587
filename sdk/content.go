package sdk

// A Result is what a handler returns to give images, audio or resources.
type Result struct {
	Content []Content `json:"content"`
	// Structured is the same answer as data, for programs.
	Structured any `json:"structuredContent,omitempty"`
}

// Reply returns a Result of some blocks.
func Reply(content ...Content) Result { return Result{Content: append([]Content{}, content...)} }

// Content is one block of a Result, in MCP's form.
type Content struct {
	Type     string    `json:"type"`
	Text     string    `json:"text,omitempty"`
	Data     []byte    `json:"data,omitempty"`
	MIMEType string    `json:"mimeType,omitempty"`
	Resource *Resource `json:"resource,omitempty"`
	URI      string    `json:"uri,omitempty"`
	Name     string    `json:"name,omitempty"`
}

// A Resource is a document, as Text or as a Blob.
type Resource struct {
	URI      string `json:"uri"`
	MIMEType string `json:"mimeType,omitempty"`
	Text     string `json:"text,omitempty"`
	Blob     []byte `json:"blob,omitempty"`
}

// Text returns a block of text.
func Text(text string) Content { return Content{Type: "text", Text: text} }

// Image returns a block with an image, of a type such as image/png.
func Image(data []byte, mimeType string) Content {
	return Content{Type: "image", Data: data, MIMEType: mimeType}
}

// Audio returns a block with a sound, of a type such as audio/wav.
func Audio(data []byte, mimeType string) Content {
	return Content{Type: "audio", Data: data, MIMEType: mimeType}
}

// Embed returns a block that holds a resource.
func Embed(resource Resource) Content { return Content{Type: "resource", Resource: &resource} }

// Link returns a block that names a resource.
func Link(uri, name string) Content { return Content{Type: "resource_link", URI: uri, Name: name} }
