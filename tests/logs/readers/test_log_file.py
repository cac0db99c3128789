"""Reading a user's log in memory."""

from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles


def test_the_random_sample_takes_the_logs_spelling_even_if_it_has_new_ids(tmp_path):
    (tmp_path / "log.csv").write_text("user,item,label\n7.0,a,1\n8.0,b,0\n7.0,b,0\n")
    (tmp_path / "random.csv").write_text("user,item,label\n7,a,1\n9,b,0\n")
    roles = LogRoles(user="user", item="item", label="label")

    data, _ = read_own(tmp_path / "log.csv", roles, tmp_path / "random.csv")

    assert list(data.log.users) == ["7.0", "8.0", "7.0"]
    assert list(data.random.users) == ["7.0", "9"]
