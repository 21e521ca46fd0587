package host_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"syscall"

	"github.com/cedar-policy/cedar-go"
	"github.com/gofrs/flock"

	"github.com/toolgate/toolgate/host"
	"github.com/toolgate/toolgate/host/extension"
)

// init lets this test program play an extension, or a host in a process of its own.
func init() {
	switch os.Getenv("TEST_ROLE") {
	case "puppet":
		extension.Serve(openPuppet)
		syscall.Exit(0)
	case "host":
		if _, err := host.Open(context.Background(), "."); err != nil {
			log.Fatal(err)
		}
		fmt.Println("open")
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			fmt.Println(lines.Text())
		}
		syscall.Exit(0)
	}
}

// A puppet is an extension of every kind. It does as the workspace's file "mood" says, and keeps notes beside it.
type puppet struct {
	Token string `json:"token"`
}

var puppetAlive = flock.New("alive")

func note(file string, value any) {
	f, err := os.OpenFile(file, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	fmt.Fprintln(f, value)
}

func openPuppet(_ context.Context, p puppet) (extension.Extension, error) {
	note("pids", os.Getpid())
	note("surroundings", append(os.Environ(), os.Args...))
	return extension.Extension{Secrets: p.secret, Facts: p.facts, Sink: p.sink}, puppetAlive.RLock()
}

func (p puppet) obey(ctx context.Context) error {
	switch mood, _ := os.ReadFile("mood"); string(mood) {
	case "die":
		syscall.Exit(3)
	case "hang":
		select {}
	case "wait":
		<-ctx.Done()
		return errors.New("the service is slow")
	case "confide":
		log.Println("the token is", p.Token)
	case "blab":
		fmt.Println(strings.Repeat("x", 4090) + p.Token)
		for range 5000 {
			fmt.Println("chatter")
		}
		return errors.New("refused with " + p.Token)
	}
	return nil
}

func (p puppet) secret(ctx context.Context, key string) (string, error) {
	note("asked", key)
	return key + "-for-" + strings.ToUpper(p.Token), p.obey(ctx)
}

func (p puppet) facts(ctx context.Context, uids []cedar.EntityUID) (found []cedar.Entity, _ error) {
	for _, uid := range uids {
		domain := cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"class": cedar.String("internal")})}
		switch found = append(found, domain); uid.ID {
		case "twice.example":
			found = append(found, domain)
		case "panic.example":
			panic("out of range")
		case "user.example":
			found[0] = cedar.Entity{UID: cedar.NewEntityUID("User", "u-1042")}
		}
	}
	return found, p.obey(ctx)
}

func (p puppet) sink(ctx context.Context, records []extension.Record) error {
	err := p.obey(ctx)
	for i := 0; err == nil && i < len(records); i++ {
		note("delivered", records[i].Seq)
	}
	return err
}
