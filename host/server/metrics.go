package server

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/toolgate/toolgate/host/api"
)

// Operations starts counting calls, and returns the handler of /metrics and the
// probes. Every label is one of the host's words or the operator's names. Call it before serving.
func (s *Server) Operations() http.Handler {
	calls := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "toolgate_calls_total", Help: "Calls, by how they ended. tool is empty for one that does not exist.",
	}, []string{"tool", "status", "code"})
	seconds := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "toolgate_call_seconds", Help: "The time from proposal to result.", Buckets: []float64{.001, .0025, .005, .01, .025, .1, .25, 1, 2.5, 10, 30},
	}, []string{"tool"})
	s.node.Observe = func(tool string, result api.Result, took time.Duration) {
		calls.WithLabelValues(tool, string(result.Status), string(result.Code)).Inc()
		seconds.WithLabelValues(tool).Observe(took.Seconds())
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(calls, seconds, prometheus.CollectorFunc(s.measure),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	s.addProbes(mux)
	return mux
}

func (s *Server) measure(out chan<- prometheus.Metric) {
	// label is a name and a value, or nothing.
	put := func(kind prometheus.ValueType, name, help string, value float64, label ...string) {
		half := len(label) / 2
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("toolgate_"+name, help, label[:half], nil), kind, value, label[half:]...)
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	limit := func(name string, used, refused int64) {
		put(gauge, "in_use", "What is in progress under each limit.", float64(used), "limit", name)
		put(counter, "refused_total", "What was turned away at each limit.", float64(refused), "limit", name)
	}
	limit("connections", int64(s.connections.count()), s.connections.refused.Load())
	for _, q := range []*quota{s.admission.requests, s.admission.streams, s.admission.bodies} {
		limit(q.what, q.inUse(), q.refused.Load())
	}

	work := s.node.Store.Work()
	put(counter, "store_writes_total", "Writes, of which a commit has one or more.", float64(work.Writes))
	put(counter, "store_commits_total", "Commits.", float64(work.Commits))
	put(counter, "store_failures_total", "Commits that failed.", float64(work.Failures))
	put(counter, "store_trips_total", "Round trips in commits.", float64(work.Trips))
	put(counter, "store_held_seconds_total", "The time for which this node kept all others from writing.", work.Held.Seconds())
	put(gauge, "store_queued", "Writes that wait.", float64(work.Queued))

	v, ready := s.node.Current(), 0.0
	put(gauge, "version_info", "The version of the workspace that is loaded.", 1, "version", v.Workspace.Version)
	if s.unready() == "" {
		ready = 1
		for name, behind := range v.Backlogs() {
			put(gauge, "sink_backlog", "Records that a sink does not have yet.", float64(behind), "sink", name)
		}
	}
	put(gauge, "ready", "1 if /readyz says so.", ready)
}
