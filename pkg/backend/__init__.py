"""What fills a target group. Each pass over a TargetGroupBinding takes these steps:

    resolver ─▶ observe ─▶ plan ─▶ execute ─▶ conclude
                           (pure)              (pure)

`watcher` starts a pass when a pod changes. Between passes, `poller` opens the readiness gates of healthy targets.
"""
