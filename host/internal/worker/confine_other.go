//go:build !linux

package worker

// Confines reports whether this system keeps a worker from files, sockets and programs.
const Confines = false

func confine(int) (Confinement, error) { return Confinement{}, nil }

func dropInherited() error { return nil }

func usageOf(int) usage { return usage{} }
