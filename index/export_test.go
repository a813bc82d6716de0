package index

import (
	"reflect"

	"github.com/streambed/streambed/protocol"
)

// StoredTypes are the values that are kept as JSON, by the name of their key's constant.
var StoredTypes = map[string]reflect.Type{
	"spacePending": reflect.TypeFor[pendingMark](),
	"tagCarried":   reflect.TypeFor[cursors](),
	"tagTopic":     reflect.TypeFor[reclaimedTopic](),
	"tagRun":       reflect.TypeFor[run](),
	"tagWork":      reflect.TypeFor[protocol.Work](),
	"tagOpenWork":  reflect.TypeFor[protocol.Work](),
	"tagEpoch":     reflect.TypeFor[endedEpoch](),
	"tagHead":      reflect.TypeFor[Head](),
	"tagListener":  reflect.TypeFor[protocol.Listener](),
	"tagNotice":    reflect.TypeFor[notice](),
	"tagPin":       reflect.TypeFor[pin](),
	"tagOtherPin":  reflect.TypeFor[otherPin](),
	"tagProducer":  reflect.TypeFor[producer](),
	"tagReceipt":   reflect.TypeFor[receipt](),
	"tagStage":     reflect.TypeFor[stagedEffects](),
	"tagListened":  reflect.TypeFor[protocol.Subscriptions](),
}
