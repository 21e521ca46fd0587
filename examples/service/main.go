// Command service is an HTTP service that has no API key. It trusts one Toolgate
// host, and learns from each request's capability for whom that is made.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/capabilities"
)

func main() {
	issuer := flag.String("issuer", "http://localhost:7420", "the host's public_url")
	address := flag.String("listen", "127.0.0.1:7430", "the address, which is also this service's name in the grant")
	flag.Parse()
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	service := &capabilities.Service{
		Issuer:   *issuer,
		Audience: "http://" + listener.Addr().String(),
		Keys:     capabilities.KeysAt(http.DefaultClient, *issuer+"/.well-known/jwks.json"),
	}
	send := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		claims := capabilities.FromContext(r.Context())
		if claims.Tool != "notification_send" {
			http.Error(w, "only mail is taken here", http.StatusForbidden)
			return
		}
		log.Printf("mail from %q, through %q, to %q", claims.User, claims.Actor.Agent, claims.Resources)
		w.WriteHeader(http.StatusAccepted)
	})
	log.Print("serving ", service.Audience)
	log.Fatal((&http.Server{Handler: service.Protect(send), ReadTimeout: 10 * time.Second}).Serve(listener))
}
