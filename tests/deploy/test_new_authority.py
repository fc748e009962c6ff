"""The steps in docs/security.md for replacing the CA and the API keys of a running cluster."""

from compose import COORDINATORS, Compose
from hosts import MARCHLAND, eventually, output


def test_the_ca_and_the_keys_can_be_replaced(network):
    cluster = Compose(network)
    operator, old_key = cluster.operator, cluster.bearer("admin")
    member, client, new = (network.folder / name for name in ["member", "authority", "new"])
    output(MARCHLAND, "keygen", new, "--hosts", ",".join(COORDINATORS))

    def install(folder, *names):
        for name in names:
            (folder / name).write_text((new / name).read_text())

    def restart_a_node():
        """Its connections are new, and so use the files as they are now."""
        assert cluster.nodes.pop(0).stop() == 0
        cluster.nodes.append(cluster.start("node"))
        operator.await_nodes(cluster.nodes)

    both = (member / "ca.pem").read_text() + (new / "ca.pem").read_text()
    for folder in [member, client]:
        (folder / "ca.pem").write_text(both)
    restart_a_node()
    install(member, "member.pem", "member.key")
    restart_a_node()
    install(member, "ca.pem", "api-keys")
    install(client, "ca.pem", "admin.key")

    def reloaded():
        for name in COORDINATORS:
            assert operator.get(f"https://{name}:7400/api/status", *old_key)[0] == 401

    eventually(reloaded)
    restart_a_node()
    operator.teleport_between_nodes()
