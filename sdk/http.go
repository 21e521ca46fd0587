package sdk

// A Request is an HTTP request for the host to make. The host adds any secret.
type Request struct {
	// Method is GET unless set.
	Method  string            `json:"method,omitempty"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    []byte            `json:"-"`
}

// A Response is the answer to a Request, after any redirects.
type Response struct {
	Status int
	// Headers has lower-case names.
	Headers map[string]string
	Body    []byte
}

// Fetch makes a request. The error says that the plugin's grants do not allow
// it, or that no answer came; a status such as 500 is not an error. Package
// sdkhttp offers the same as an http.RoundTripper, in a larger module.
func Fetch(request Request) (Response, error) { return fetch(request) }
