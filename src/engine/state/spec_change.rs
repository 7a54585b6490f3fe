//! What differs between two versions of a job, by the names of fields alone.

use crate::model::{Fingerprints, GroupSpec, JobSpec, Name};

/// Settings that say how a job is rolled out or scaled, not what it runs.
const ROLLOUT_FIELDS: [&str; 2] = ["Update", "Scaling"];

#[derive(Debug)]
pub struct SpecChange {
    pub version: u64,
    pub scaled: Vec<Scaled>,
    /// Such as `Meta`, `web.Update` or `web.app.Env`.
    pub fields: Vec<String>,
    /// The task, and its image before and after.
    pub images: Vec<[Name; 3]>,
}

#[derive(Debug)]
pub struct Scaled {
    pub group: Name,
    pub from: u32,
    pub to: u32,
}

impl SpecChange {
    pub fn between(old: &JobSpec, new: &JobSpec) -> Self {
        let mut fields: Vec<String> = old.fields.differences(&new.fields).map(Into::into).collect();
        let (mut scaled, mut images) = (Vec::new(), Vec::new());
        for group in &new.groups {
            let Some(before) = old.group(&group.name) else {
                fields.push(format!("{} (added)", group.name));
                continue;
            };
            images.extend(group.tasks.iter().filter_map(|task| {
                let (from, to) = before.task(&task.name)?.image.clone().zip(task.image.clone())?;
                (from != to).then(|| [task.name.clone(), from, to])
            }));
            if before.count != group.count {
                scaled.push(Scaled {
                    group: group.name.clone(),
                    from: before.count,
                    to: group.count,
                });
            }
            fields.extend(
                group_differences(before, group).map(|field| format!("{}.{field}", group.name)),
            );
        }
        let removed = old.groups.iter().filter(|group| new.group(&group.name).is_none());
        fields.extend(removed.map(|group| format!("{} (removed)", group.name)));
        Self { version: new.version, scaled, fields, images }
    }

    pub fn is_scale_only(&self) -> bool {
        !self.scaled.is_empty() && self.fields.is_empty()
    }
}

/// Whether both versions run the same thing for this group.
///
/// Nomad's own list of destructive fields moves with each release. Here every field counts,
/// unknown ones too, which errs toward silence.
pub fn runs_the_same(old: &JobSpec, new: &JobSpec, group: &GroupSpec) -> bool {
    let is_rollout = |field: &str| ROLLOUT_FIELDS.contains(&field);
    old.group(&group.name).is_some_and(|before| {
        old.fields.differences(&new.fields).all(is_rollout)
            && group_differences(before, group).all(|field| is_rollout(&field))
    })
}

fn group_differences<'a>(old: &'a GroupSpec, new: &'a GroupSpec) -> impl Iterator<Item = String> {
    let tasks = |group: &'a GroupSpec| group.tasks.iter().map(|task| &task.name);
    let task_list = (!tasks(old).eq(tasks(new))).then(|| "Tasks".to_owned());
    let fields_of = |name: &Name| -> Option<&Fingerprints> {
        old.tasks.iter().find(|task| task.name == *name).map(|task| &task.fields)
    };
    let in_tasks =
        new.tasks.iter().filter_map(move |task| Some((fields_of(&task.name)?, task))).flat_map(
            |(before, task)| {
                before.differences(&task.fields).map(|field| format!("{}.{field}", task.name))
            },
        );
    old.fields.differences(&new.fields).map(Into::into).chain(task_list).chain(in_tasks)
}
