package envd

import "connectrpc.com/connect"

func (s *Server) processRoutes(connect.HandlerOption) {}
