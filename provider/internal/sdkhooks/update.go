package sdkhooks

import (
	"slices"

	failurepb "go.temporal.io/api/failure/v1"
	protocolpb "go.temporal.io/api/protocol/v1"
	updatepb "go.temporal.io/api/update/v1"
	"google.golang.org/protobuf/types/known/anypb"
)

// TakeUpdate removes the update with this id from a task, and returns a rejection of it for the
// task's completion. The SDK runs the task as usual, and neither it nor an interceptor sees the update.
func TakeUpdate(task *WorkflowTask, id string) (rejections []*protocolpb.Message) {
	task.Messages = slices.DeleteFunc(task.Messages, func(m *protocolpb.Message) bool {
		request := new(updatepb.Request)
		if m.GetProtocolInstanceId() != id || m.GetBody().UnmarshalTo(request) != nil {
			return false
		}
		body, err := anypb.New(&updatepb.Rejection{
			RejectedRequestMessageId:         m.GetId(),
			RejectedRequestSequencingEventId: m.GetEventId(),
			RejectedRequest:                  request,
			Failure:                          &failurepb.Failure{Message: "this update id is private to streambed"},
		})
		if err == nil {
			rejections = append(rejections, &protocolpb.Message{Id: id + "/reject", ProtocolInstanceId: id, Body: body})
		}
		return err == nil
	})
	return rejections
}

// OnlyRejects reports whether a completion does nothing but reject updates. If updates were
// all that caused its task, the server then discards the task, and answers as if it had not.
func OnlyRejects(req *Completion) bool {
	isOther := func(m *protocolpb.Message) bool { return !m.GetBody().MessageIs((*updatepb.Rejection)(nil)) }
	return len(req.GetCommands()) == 0 && req.GetPageNumber() == 0 && !slices.ContainsFunc(req.GetMessages(), isOther)
}
