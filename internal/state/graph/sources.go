package graph

import "tlcache/internal/storage/sets"

// SourceNumbers returns the numbers of all sources.
func (g *Graph) SourceNumbers() sets.Set[uint32] { return g.sources.Numbers() }
