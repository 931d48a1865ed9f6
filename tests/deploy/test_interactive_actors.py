def test_the_chart_deploys_interactive_actors_only_for_takeover(render_chart):
    def render_interactive_resources(**values):
        resources = render_chart(trial={"enabled": True}, **values)
        return {
            item["kind"]: item["spec"] for item in resources if item["metadata"]["name"].endswith("interactive-actor")
        }

    assert render_interactive_resources() == {}
    specs = render_interactive_resources(
        settings={"labeling.feedback": ["binary", "takeover"]}, interactiveActor={"replicas": 3}
    )
    assert specs["Deployment"]["replicas"] == 3
    [container] = specs["Deployment"]["template"]["spec"]["containers"]
    assert container["args"][:2] == ["serve", "interactive-actor"] and "--host=0.0.0.0" in container["args"]
    [[source]] = (rule["from"] for rule in specs["NetworkPolicy"]["ingress"])
    assert source["podSelector"]["matchLabels"]["app.kubernetes.io/component"] == "labeling"


def test_compose_starts_interactive_actors_with_the_takeover_profile(read_compose_services):
    assert "interactive-actor" not in read_compose_services(FRESHRL_PASSWORD="password1")
    services = read_compose_services(
        FRESHRL_PASSWORD="password1", FRESHRL_FEEDBACK="takeover", COMPOSE_PROFILES="takeover"
    )
    assert "--feedback=takeover" in services["init"]["command"] and "ports" not in services["interactive-actor"]
