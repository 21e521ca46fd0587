package api

// Content is one block of a result, in MCP's form.
type Content struct {
	// Type is text, image, audio, resource or resource_link.
	Type string `json:"type"`
	Text string `json:"text,omitempty"`
	// Data is an image or a sound.
	Data     []byte    `json:"data,omitempty"`
	MIMEType string    `json:"mimeType,omitempty"`
	Resource *Resource `json:"resource,omitempty"`
	// These are a link's.
	URI         string `json:"uri,omitempty"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
}

// A Resource is a document, as Text or as a Blob.
type Resource struct {
	URI      string `json:"uri"`
	MIMEType string `json:"mimeType,omitempty"`
	Text     string `json:"text,omitempty"`
	Blob     []byte `json:"blob,omitempty"`
}

// Progress is a running tool's report. Total is 0 if it is unknown.
type Progress struct {
	Progress float64 `json:"progress"`
	Total    float64 `json:"total,omitempty"`
	Message  string  `json:"message,omitempty"`
}
