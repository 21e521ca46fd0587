package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/host/internal/config"
)

// drainMargin is for a call's waits outside its plugin's timeout.
const drainMargin = 30 * time.Second

func newHTTPServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		// The answer to a call has it from when it is ready.
		WriteTimeout:   writeTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		// A balancer's probes and strangers' scans would fill the log with failed handshakes.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

// Beside serves a handler that has nothing to finish, until stop is called.
func Beside(handler http.Handler, log *slog.Logger, listener net.Listener) (stop func()) {
	const most = 64
	server := newHTTPServer(handler, log)
	server.ConnState = newConnections(config.HostLimits{Connections: most}).track
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }
}

// Serve serves until ctx ends. Then it says that it is not ready, goes on
// for as long as the settings give a balancer to notice, and lets the calls in progress finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := newHTTPServer(s, s.node.Log)
	server.ConnState = s.connections.track
	server.RegisterOnShutdown(s.endStreams)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.draining.Store(true)
	s.node.Log.Info("draining", "requests", s.admission.requests.inUse())
	time.Sleep(time.Duration(s.node.Started.Drain))

	patience := drainMargin
	for _, plugin := range s.node.Current().Workspace.Plugins {
		runnable, _ := plugin.Runnable()
		patience = max(patience, runnable.Limits.Timeout+drainMargin)
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return errors.Join(server.Shutdown(finishing), server.Close())
}
