package cluster

import "fmt"

// checkOverrides returns an error if this node, as the writer, would change a stored
// setting that another member would keep or set differently. The engine must be up to date.
func (n *Node) checkOverrides() error {
	tx := n.engine.Begin()
	stored := tx.Read().Settings()
	tx.Release()
	for _, m := range n.View().Members {
		theirs := m.Overrides.ApplyTo(stored)
		if ours := n.Overrides.ApplyTo(theirs); ours != theirs {
			return fmt.Errorf("the nodes of cluster %s run with %v, and this one with %v: stop them all to change that", n.Name, theirs, ours)
		}
	}
	return nil
}
