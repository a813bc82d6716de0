package web_test

import (
	"crypto/rand"
	"fmt"
	"log"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

func ExampleLinkKeys_Check() {
	// A real key comes from your configuration, and is the same in every process.
	keys, err := web.NewLinkKeys(rand.Text() + rand.Text())
	if err != nil {
		log.Panic(err)
	}
	chat := streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: "chat-42"}
	token, err := keys.Sign(web.Link{Stream: chat, AnyRun: true, Topics: []string{"tokens"}, Expires: time.Now().Add(time.Hour)})
	if err != nil {
		log.Panic(err)
	}
	for _, topic := range []string{"tokens", "costs"} {
		_, err := keys.Check(token, chat, topic)
		fmt.Println(topic, err)
	}
	// Output:
	// tokens <nil>
	// costs the request is not allowed: the link is for other topics
}
