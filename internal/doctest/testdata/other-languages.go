package prelude

import "net/http"

var isWorker func(r *http.Request, namespace string) bool
