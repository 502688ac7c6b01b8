import threading

from pkg.runtime.failures import report_dying_threads, unexpected_errors


def test_an_exception_that_ends_a_thread_is_logged_and_counted(monkeypatch, caplog):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)  # so that it is put back afterwards
    report_dying_threads()
    before = unexpected_errors()
    thread = threading.Thread(target=lambda: 1 / 0, name="doomed")
    thread.start()
    thread.join()
    assert unexpected_errors() == before + 1
    assert [record.fields for record in caplog.records if record.exc_info] == [{"thread": "doomed"}]
