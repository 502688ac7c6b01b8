"""The machinery of a controller: informers, caches, queues, workers, leadership and status. It knows no AWS."""
