package host_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

func together(calls int, call func()) {
	var group sync.WaitGroup
	for range calls {
		group.Go(call)
	}
	group.Wait()
}

func TestEachLimitHasItsCodeWhileOtherCallsGoOn(t *testing.T) {
	r := probeRig(t, "limits: {timeout: 3s, memory: 32MiB, output: 1KiB, log: 10KiB}, http: [{url: UPSTREAM/slow}]", nil)
	r.handle(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	r.want(r.call("echo", `{"text":""}`), "")
	var hostile sync.WaitGroup
	for input, want := range map[string]string{
		`{"then":"spin"}`:                        "tool.timeout limits.timeout",
		`{"then":"sleep"}`:                       "tool.timeout limits.timeout",
		`{"requests":[{"url":"UPSTREAM/slow"}]}`: "tool.timeout limits.timeout",
		`{"then":"hoard"}`:                       "tool.limit limits.memory",
		`{"then":"flood"}`:                       "tool.limit limits.log",
		`{"steps":[` + strings.Repeat(`{"do":"config"},`, 500) + `{"do":"config"}]}`: "tool.limit limits.output",
	} {
		hostile.Go(func() {
			code, setting, _ := strings.Cut(want, " ")
			result := r.Call(t.Context(), staff, proposal("fetch", r.fill(input)))
			if string(result.Code) != code || !strings.Contains(result.Message, setting) {
				t.Errorf("%.40s gave %s: %s", input, result.Code, result.Message)
			}
		})
	}
	running, done := context.WithCancel(t.Context())
	go func() { hostile.Wait(); done() }()
	for i := 0; running.Err() == nil; i++ {
		r.want(r.call("calculator", fmt.Sprintf(`{"operation":"add","a":"%d","b":"1"}`, i)), "", fmt.Sprintf(`"%d"`, i+1))
	}
	r.wantLogged("the plugin's log is cut")
}
