package access_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/streambed/streambed/access"
)

func ExampleConfig_Check() {
	config := access.Config{ReadTokens: []string{"looker"}, WriteTokens: []string{"maker"}}
	for _, authorization := range []string{"Bearer maker", "Bearer looker", "Bearer guess"} {
		level := config.Check(access.Bearer(authorization))
		fmt.Printf("%s: read %t, write %t\n", authorization, level >= access.Read, level >= access.Write)
	}
	// Output:
	// Bearer maker: read true, write true
	// Bearer looker: read true, write false
	// Bearer guess: read false, write false
}

func ExampleConfig_Listen() {
	ctx, config := context.Background(), access.Config{}

	// With no host it is loopback, which needs no token.
	listener, err := config.Listen(ctx, ":0")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = listener.Close() }()

	// Any other address is refused before it is bound.
	_, err = config.Listen(ctx, "0.0.0.0:0")
	fmt.Println(errors.Is(err, access.ErrNeedsToken))
	// Output: true
}
