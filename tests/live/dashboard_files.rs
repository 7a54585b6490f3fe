//! `dashboards/`: what can be told from the JSON alone.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::json;

use crate::support::{Dashboard, repository, run, scratch_dir};

#[test]
#[ignore = "needs Node.js and npm ci"]
fn the_committed_dashboards_are_what_their_source_builds() {
    let (built, committed) = (scratch_dir(), repository().join("dashboards"));
    run(Command::new("node").arg(committed.join("src/build.js")).arg(built.path())).expect_code(0);

    assert_eq!(built.path().read_dir().unwrap().count(), Dashboard::all().len());
    for file in Dashboard::all().keys().map(|name| format!("{name}.json")) {
        let [built, committed] =
            [built.path(), &committed].map(|it| fs::read(it.join(&file)).unwrap());
        assert!(built == committed, "{file} is out of date: run `npm run dashboards`");
    }
}

#[test]
fn panels_fill_the_grid_without_overlapping() {
    for (name, dashboard) in Dashboard::all() {
        let mut taken = BTreeSet::new();
        for panel in dashboard.panels_and_rows() {
            let [x, y, width, height] =
                ["x", "y", "w", "h"].map(|key| panel["gridPos"][key].as_u64().unwrap());
            for cell in (y..y + height).flat_map(|y| (x..x + width).map(move |x| (y, x))) {
                assert!(
                    cell.1 < 24 && taken.insert(cell),
                    "{name}: {} is misplaced",
                    panel["title"]
                );
            }
        }
        assert_eq!(taken.len() as u64, 24 * (taken.last().unwrap().0 + 1), "{name} has a hole");
    }
}

#[test]
fn dashboards_import_as_they_are_and_every_panel_explains_itself() {
    let datasource = json!({"type": "prometheus", "uid": "${datasource}"});
    for (name, dashboard) in Dashboard::all() {
        // Provisioning does not fill in `__inputs`, and an `id` belongs to one Grafana.
        assert!(dashboard.0["__inputs"].is_null() && dashboard.0["id"].is_null(), "{name}");
        let ids: BTreeSet<_> =
            dashboard.panels_and_rows().map(|it| it["id"].as_u64().unwrap()).collect();
        assert_eq!(ids.len(), dashboard.panels_and_rows().count(), "{name}");

        let mut titles = BTreeSet::new();
        for (title, part) in dashboard.parts() {
            assert_eq!(part["datasource"], datasource, "{name}: {title}");
            assert!(titles.insert(title), "{name} has a title twice");
        }
        for panel in dashboard.panels() {
            for text in [&panel["description"], &panel["fieldConfig"]["defaults"]["unit"]] {
                assert!(
                    text.as_str().is_some_and(|it| !it.is_empty()),
                    "{name}: {}",
                    panel["title"]
                );
            }
        }
    }
}

#[test]
fn links_join_all_dashboards_and_set_their_variables_with_encoded_values() {
    let all = Dashboard::all();
    for (name, dashboard) in &all {
        let json = dashboard.0.to_string();
        let mut reached = BTreeSet::from([name]);
        for url in json.split(r#""url":""#).skip(1).map(|rest| rest.split('"').next().unwrap()) {
            let (uid, parameters) = url.strip_prefix("/d/").unwrap().split_once('?').unwrap();
            let (other, target) = all.iter().find(|(_, it)| it.0["uid"] == uid).expect(url);
            reached.insert(other);
            for parameter in parameters.split('&').filter(|&it| it != "${__url_time_range}") {
                let variable = match parameter.strip_prefix("var-") {
                    Some(pair) => {
                        pair.strip_suffix(":percentencode}").and_then(|it| it.split('=').next())
                    }
                    None => {
                        parameter.strip_suffix(":queryparam}").and_then(|it| it.strip_prefix("${"))
                    }
                };
                assert!(target.variables().any(|it| it["name"] == variable.expect(url)), "{url}");
            }
        }
        assert_eq!(reached.len(), all.len(), "{name}");
    }
}
