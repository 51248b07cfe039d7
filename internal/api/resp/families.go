package resp

import (
	"slices"

	"tlcache/internal/api/resp/command"
)

// ListFamilies returns every command, in the order of docs/commands.md.
func ListFamilies() []command.Family {
	return []command.Family{
		{Name: "Timelines", Commands: slices.Concat(command.TimelineCommands(), command.FollowCommands())},
		{Name: "Live delivery", Commands: subscribeCommands()},
		{Name: "Tweets", Commands: command.TweetCommands()},
		{Name: "Likes", Commands: command.LikeCommands()},
		{Name: "Hash counters", Commands: command.HashCommands()},
		{Name: "Bloom filters", Commands: command.BloomCommands()},
		{Name: "Keys", Commands: slices.Concat(command.KeyCommands(), command.ExpiryCommands())},
		{Name: "Transactions", Commands: transactionCommands()},
		{Name: "Fan-out", Commands: fanoutCommands()},
		{Name: "Connection", Commands: connectionCommands()},
		{Name: "Cluster", Commands: clusterCommands()},
		{Name: "Server", Commands: slices.Concat(serverCommands(), storageCommands())},
	}
}

// A handler implements a command that needs its Session.
type handler = func(*Session, *command.Args) error

// withSession adapts h to command.Spec.Run.
func withSession(h handler) func(*command.Call) error {
	return func(c *command.Call) error { return h(c.Client.(*Session), &c.Args) }
}
