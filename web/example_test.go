package web_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/web"
)

func ExampleNew() {
	dir, err := os.MkdirTemp("", "streams")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = store.Close() }()

	handler, err := web.New(store, func(_ *http.Request, stream streambed.Name, action web.Action) error {
		if stream.Owner == streambed.OwnerNone && strings.HasPrefix(stream.ID, "public/") && action != web.Delete {
			return nil
		}
		return web.ErrForbidden
	}, web.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer handler.Close()
	mux := http.NewServeMux()
	mux.Handle("/streams/", http.StripPrefix("/streams", handler))

	do := func(method, body string) {
		request, response := httptest.NewRequest(method, "/streams/v1/stream/public/orders", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/json")
		mux.ServeHTTP(response, request)
		fmt.Println(strings.TrimSpace(fmt.Sprint(method, " ", response.Code, " ", response.Body)))
	}
	do("PUT", "")
	do("POST", `["tea", "milk"]`)
	do("GET", "")
	do("DELETE", "")
	// Output:
	// PUT 201
	// POST 204
	// GET 200 ["tea","milk"]
	// DELETE 403 {"error":"forbidden","message":"the request is not allowed"}
}
