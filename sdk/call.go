package sdk

import "encoding/json"

// Claims are what the host has verified about the running call.
type Claims struct {
	// ID is the capability's, and Correlation that of the call's records in the ledger.
	ID          string `json:"jti"`
	Correlation string `json:"correlation_id"`
	User        string `json:"sub"`
	Actor       struct {
		Agent string `json:"sub"`
	} `json:"act"`
	Tool  string `json:"tool"`
	Scope string `json:"scope"`
	// Resources are what policy saw, such as Domain::"corp.example".
	Resources []string `json:"resources"`
	// Outcome is what policy decided, and Approvals are those that people gave.
	Outcome   string   `json:"outcome"`
	Approvals []string `json:"approvals"`
	// Expires is in seconds since 1970.
	Expires int64 `json:"exp"`
	// Grants are this call's, with their templates filled in.
	Grants json.RawMessage `json:"grants"`
}

// Capability returns the claims of the running call's capability.
func Capability() (claims Claims) {
	_ = decode(capability(), &claims) // The host wrote it. With no host, the claims are empty.
	return claims
}

// Caller returns whom the running call is for, and the agent that made it.
func Caller() (user, agent string) {
	claims := Capability()
	return claims.User, claims.Actor.Agent
}

// Progress tells the caller how far the tool is. done must rise each time, and total is 0 if it is unknown.
func Progress(done, total float64, message string) {
	if report, err := encode(map[string]any{"progress": done, "total": total, "message": message}); err == nil {
		progress(report)
	}
}
